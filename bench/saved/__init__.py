"""Saved Paddle models, through `canela.load` and the engines that their users run today."""
