"""What a user brings becomes validated points and a partition. Noise, dtype and scale are settled here."""
