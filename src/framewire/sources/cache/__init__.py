"""What is kept between requests. cache.py holds it in memory, over the folder of disk.py if there is one."""
