# In this order. Set one to null to leave it out.
defaults: [classifier, tables, enhance, _self_]
enhance:
  lr: 0.05
  told_share: 0.7 # The rest follows the classifier, so a wrong table still does some good.
  carried_share: 0.0
  level_spread_db: 0.0
  decay_share: 0.6
  loss: {envelope: 3.5}
