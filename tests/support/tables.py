def flat(dataset):
    return [each.ravel().tolist() for each in dataset.series]
