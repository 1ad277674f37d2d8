"""What must not be stored or shown: `forget`, private zones and blurring."""
