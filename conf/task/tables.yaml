tables:
  _target_: cienv_torch.training.tables.FitTables
  measure: log_euclidean # Or weighted_euclidean, or weighted_cosh.
  power: 0.0 # Of the clean amplitude, in the weighted measures.
