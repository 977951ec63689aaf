"""What the data is: fields, tables, outcomes, regions, model recipes and run parameters."""
