"""Finding templates in photographs of any size: pyramid, tiles, search, suppression and calibration."""
