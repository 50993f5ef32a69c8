"""What any private release needs: exact noise, its terms, a budget, and the guarantee in words."""
