# One against the rest, tuned by five-fold cross-validation.
stage: svm
