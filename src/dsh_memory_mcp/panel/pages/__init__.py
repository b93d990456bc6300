"""One module for each page. Importing one registers its routes."""
