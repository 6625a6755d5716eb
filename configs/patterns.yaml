# Classify series by learned patterns. Real data: --data.path DATA/ucr/GunPoint
model:
  class_path: experiments.patterns.model.PatternClassifier
data:
  class_path: experiments.patterns.data.LabelledSeries
trainer:
  max_steps: 60
