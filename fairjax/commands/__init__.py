"""Each subcommand of `fairjax` as a function, from files to an output folder."""

from fairjax.commands.api import (
    audit,
    budget,
    cluster,
    cost,
    demo,
    export,
    name,
    predict,
    publish,
    schema,
    tree,
)
