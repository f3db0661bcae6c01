"""Does scoring under every option order change a decision about the gap between two languages?"""
