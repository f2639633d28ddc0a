"""`nonresponse`: a population share despite non-response."""
