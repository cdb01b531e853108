"""An abstract interpreter over lowered nodes. It knows no rule."""
