"""Stillery under Airflow and Kubeflow. Nothing here is heavy to import."""
