"""`python -m msgpass` is the `msgpass` command."""

from msgpass.cli.main import main

if __name__ == "__main__":
    main(prog_name="msgpass")
