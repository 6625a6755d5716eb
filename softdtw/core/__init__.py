"""What every public function stands on: checked inputs, the operators and their derivatives."""
