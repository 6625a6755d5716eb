# Classify a pump's runs by patterns that span its sensors and its log of named events.
model:
  class_path: experiments.patterns.model.PatternClassifier
data:
  class_path: experiments.patterns.data.MachineRuns
trainer:
  max_steps: 60
