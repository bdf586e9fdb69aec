classifier:
  _target_: cienv_torch.training.classifier.FitClassifier
  stride: 3
  settle_s: 0.1
