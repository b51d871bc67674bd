"""`python -m h5coord` is the command, for an environment whose scripts are not on the PATH."""

from h5coord_runtime import main

if __name__ == "__main__":
    main()
