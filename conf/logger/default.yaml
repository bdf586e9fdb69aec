csv:
  _target_: lightning.pytorch.loggers.CSVLogger
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  version: tensorboard
