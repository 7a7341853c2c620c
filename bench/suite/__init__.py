"""Trains other people's models for many steps, in eager Paddle and with Canela."""
