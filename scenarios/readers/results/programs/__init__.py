"""What is particular to the exports of OHDSI and RevMan."""
