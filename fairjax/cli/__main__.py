"""`python -m fairjax.cli` is the `fairjax` command."""

from fairjax.cli.main import main

main()
