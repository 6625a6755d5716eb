seed_everything: 0
checkpoint_every: 100
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  logger: false
  fast_dev_run: false
  max_steps: 2
  overfit_batches: 0.0
  check_val_every_n_epoch: 1
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: 0.0001
  inference_mode: true
  use_distributed_sampler: true
  detect_anomaly: false
  barebones: false
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: runs
  enable_autolog_hparams: true
model:
  class_path: experiments.imitation.model.Imitator
  init_args:
    vehicle: point_mass
    loss: soft_dtw
    steps: 16
    gamma: 0.01
    curriculum: 0.5
    width: 8
    learning_rate: 0.005
data:
  class_path: experiments.imitation.data.Demonstration
  init_args:
    view: plane
    frame_distance: wasserstein
    frames: 100
    unevenness: 0.9
