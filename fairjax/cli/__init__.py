"""The `fairjax` command. Heavy libraries load only once a subcommand needs them."""
