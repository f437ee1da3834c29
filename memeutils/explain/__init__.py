"""Looking into a trained model and its errors, for notebooks 07 and 08. They import its modules by name."""
