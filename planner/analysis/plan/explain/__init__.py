"""Why a plan is as it is: reasons, binding limits and trade-offs."""
