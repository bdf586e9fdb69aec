# Tied covariances by EM, then refined to tell the classes apart.
stage: gmm
components: 4
covariance: tied
ridge: 0.1
refine_steps: 600
