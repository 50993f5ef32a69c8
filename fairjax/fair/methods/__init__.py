"""One file a method. `fit`, the command, sweeps, the report and the tables read `METHODS`."""

from fairjax.fair.methods import contrastive, dfc, falg, fcmi, kmeans

# `plan.method_of` makes "equalized" the corrected or the balanced method where the config says so.
METHODS = {
    "equalized": contrastive.METHOD,
    "dfc": dfc.METHOD,
    "fcmi": fcmi.METHOD,
    "kmeans": kmeans.METHOD,
    "resnet": kmeans.ON_FEATURES,
    "falg": falg.METHOD,
}
