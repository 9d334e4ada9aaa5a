"""Arguments as users bring them, made into plain values. What every public function shares."""
