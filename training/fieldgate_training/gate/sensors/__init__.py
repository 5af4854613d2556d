"""The predictors and limits of single sensors, for named sensors and for streams."""
