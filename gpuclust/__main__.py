from gpuclust.cli.main import main

main(prog_name="gpuclust")
