"""The curvature that steers a Newton step: sampled or exact, and the linear systems made from it."""
