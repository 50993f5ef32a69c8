"""Speed and quality beside peers. Run each module from the root, with `python -m`."""
