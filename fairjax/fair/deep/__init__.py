"""The methods that train a network, and the toolkit that their trainers are built from."""
