"""Features of users' own: functions of a picture's pixels, each kept in a table."""
