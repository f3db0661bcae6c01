from mlxscore.cli import main

main(prog_name="mlxscore")
