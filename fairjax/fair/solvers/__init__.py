"""Classical solvers: functions from arrays to a `Rule`. None imports Flax or `deep`."""
