"""What-ifs: changed copies of a scenario, and grids of them."""
