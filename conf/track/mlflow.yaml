# An MLflow run for each trial, at track.uri, else $MLFLOW_TRACKING_URI, else in ./mlflow.db
name: mlflow
