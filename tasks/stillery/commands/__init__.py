"""What the functions of the API do, besides running the stages."""
