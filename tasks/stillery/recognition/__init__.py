"""What the models see in a picture: places, activities, event types and objects."""
