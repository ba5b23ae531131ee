"""Converts the configs and exports of other tools to eval modules and datasets."""
