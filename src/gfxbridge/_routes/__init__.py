"""The four routes by which a resource reaches compute, and the choice between them."""
