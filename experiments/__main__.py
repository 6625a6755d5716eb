from experiments.runner import Runner

if __name__ == "__main__":
    Runner()
