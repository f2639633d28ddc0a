"""A population share despite non-response, through a mixing distribution of response and answer."""
