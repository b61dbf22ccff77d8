"""What the estimators share: inputs, statuses, order statistics, moments and the search."""
