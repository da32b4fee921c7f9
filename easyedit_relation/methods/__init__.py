"""The editing methods. `table` lists them."""
