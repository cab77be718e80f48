"""A classifier with one hidden layer, trained by back-propagation from searched starting weights."""
