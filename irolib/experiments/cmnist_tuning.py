"""The command that runs `cmnist.tuning`."""

from irolib.experiments.cmnist.tuning import main

if __name__ == "__main__":
    main()
