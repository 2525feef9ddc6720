"""λ in words, and the questionnaire that finds it."""
