"""How sensors are arranged: their neighbours, and derivatives across them."""
